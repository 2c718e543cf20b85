# Secret. Back it up, and send it to nobody.
format: 1
name: 'abc'
role: 'site'
seed: '3416aafe3c538ae404b80274afad4615258a17abfcc20d28880f23cc7f189f92'
