defaults: [none, _self_]

name: inverse
