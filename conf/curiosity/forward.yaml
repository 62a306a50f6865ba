defaults: [none, _self_]

name: forward
