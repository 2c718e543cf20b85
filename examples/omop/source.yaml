# Validate it with `coxveil check source.yaml --study study.yaml`. To serve it, copy `data` into the site's policy.
data:
  url: postgresql://coxveil@cdm.hospital.example/omop?options=-csearch_path%3Dcdm
  query_file: cohort.sql
  password_env: OMOP_PASSWORD
