# Secret. Back it up, and send it to nobody.
format: 1
name: 'keyholder-1'
role: 'keyholder'
seed: '17e423eb38c9cb15e6ec51837e087cbe0a04f0778c2b8bf3665ccf30e7dcd965'
