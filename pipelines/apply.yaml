# Map the same season of another year with a saved model.
job: predict
model: out/continental/model.npz
scene: next-year.json
aoi: region.gpkg
time: 1MS
crs: EPSG:3035
resolution: 30
output: out/applied.zarr
