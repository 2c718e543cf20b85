# Secret. Back it up, and send it to nobody.
format: 1
name: 'analyst'
role: 'analyst'
seed: '92c5c373f206b949a05a168681d6ac6a21f5df026580ac91fe13cc862de43094'
