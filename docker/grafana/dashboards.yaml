apiVersion: 1
providers:
  - name: Coxveil
    folder: Coxveil
    type: file
    options: {path: /etc/coxveil/dashboards}
