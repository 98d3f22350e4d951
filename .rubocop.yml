AllCops:
  NewCops: enable
  SuggestExtensions: false
  TargetRubyVersion: 3.1

# A test is a list of calls.
Metrics/AbcSize:
  Exclude: ['end2end/*.rb']
