# Secret. Back it up, and send it to nobody.
format: 1
name: 'keyholder-2'
role: 'keyholder'
seed: '07e9dc4b308ad0b36f2260b9dfa3f418dc80cb39c5dcc5f0acfaa8ebe14c7055'
