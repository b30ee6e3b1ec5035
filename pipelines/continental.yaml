# Tiles in several UTM zones to one class map. Try it first with --dry-run; repeat it to resume.
# Paths are relative to the folder that you run it in. Any of them can be a URL such as s3://bucket/key.
job: classify
scene: tiles/*.tif
crs: EPSG:3035
resolution: 30
labels: fields.gpkg
column: crop
output: out/continental
context: auto
# cluster: cluster_configs/slurm.yaml
