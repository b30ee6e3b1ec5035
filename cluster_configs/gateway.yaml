# A new cluster from a Dask Gateway. On a JupyterHub that has one, no option is needed.
kind: gateway
adapt: { minimum: 2, maximum: 100 }
# options:
#   address: https://gateway.example.org
#   auth: jupyterhub # the token comes from JUPYTERHUB_API_TOKEN
#   cluster_options: # whichever this Gateway offers
#     image: registry.example.org/ldtsa-dask:0.2.0
#     worker_memory: 4
