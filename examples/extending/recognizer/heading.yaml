name: heading
_target_: heading.Heading
window: 5
