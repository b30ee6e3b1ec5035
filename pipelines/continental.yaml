# A season of STAC items, in several UTM zones and with clouds, to one class map of a region.
# Try it first with --dry-run; repeat it to resume.
# Paths are relative to the folder that you run it in. Any of them can be a URL such as s3://bucket/key.
job: classify
scene: items.json # a saved STAC search; or its URL, or a folder of downloaded products
aoi: region.gpkg
time: 1MS # monthly steps, with cloudy ones filled in; or median
bands: [blue, green, red, nir, swir16, swir22]
crs: EPSG:3035
resolution: 30
labels: fields.gpkg
column: crop
output: out/continental
context: auto
# cluster: cluster_configs/slurm.yaml
