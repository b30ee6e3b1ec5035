# A new DaskCluster, through the Dask operator and your current kubectl context.
kind: kubernetes
adapt: { minimum: 2, maximum: 200 }
options:
  image: registry.example.org/ldtsa-dask:0.2.0 # built from the Dockerfile here
  resources: { cpu: 1, memory: 4Gi } # for each pod
  # namespace: dask
  # service_account: ldtsa
  # env_from_secrets: [bucket-credentials]
  # env: { AWS_REGION: eu-central-1 }
