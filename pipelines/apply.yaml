# Map other tiles with a saved model.
job: predict
model: out/continental/model.npz
scene: tiles/*.tif
crs: EPSG:3035
resolution: 30
output: out/applied.zarr
