# The Indian Pines demo: ldtsa run pipelines/demo.yaml
job: demo
output: ldtsa-demo
context: auto
