# Secret. Back it up, and send it to nobody.
format: 1
name: 'gcb'
role: 'site'
seed: 'c3c35e7aedbda583d0e9cda6229205ffac83750d376d409353bca92f3f9279b0'
