# The environment of every container. Secrets go in a Secret of the same name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hullwatch
data:
  PIPELINE: zeek
  HULLWATCH_BROKERS: kafka:9092
  HULLWATCH_TOPIC: zeek-north zeek-south # One for each site.
  HULLWATCH__STORE__MEGABYTES: "1024"
  HULLWATCH__HISTORY__MEGABYTES: "2048" # Within a scorer's volume. Raise it with HULLWATCH__HISTORY__LOCATION.
  # HULLWATCH__HISTORY__LOCATION: s3://hullwatch/zeek?region=eu-central-1 # So that the history outlasts a scorer's volume.
