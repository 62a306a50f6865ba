defaults: [none, _self_]

name: random
