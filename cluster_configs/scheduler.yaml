# A scheduler that is already running, and is left running. Without TLS, --cluster ADDRESS is enough.
kind: scheduler
options:
  address: tls://scheduler.example.org:8786 # or scheduler_file: scheduler.json
  tls: # relative to this file
    ca_file: tls/ca.pem
    cert: tls/client.pem
    key: tls/client-key.pem
