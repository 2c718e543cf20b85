# Secret. Back it up, and send it to nobody.
format: 1
name: 'aggregator'
role: 'aggregator'
seed: 'dcd3a673689a0ae083769406ab7b2b023e94874d9e3cebc189db9a41641a250f'
