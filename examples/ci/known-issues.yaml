known_issues:
  - case: report/where-two-scalars
    signature: "mismatch:*"
    precision: 8a8w
    sdk_to: "2.47"
    reason: where() of two scalars gives wrong numbers until SDK 2.48.40
