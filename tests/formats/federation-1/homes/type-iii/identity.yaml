# Secret. Back it up, and send it to nobody.
format: 1
name: 'type-iii'
role: 'site'
seed: 'b821de9b4c07d0157fd672789cbe6877728b48b43c4e2c3745ab9bc812d47f02'
