name: feint
_target_: feint.Feint
steps: 10
