_target_: suffix.Suffix
