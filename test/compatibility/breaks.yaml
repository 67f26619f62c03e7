# Entries of the frozen fixtures that a later release has changed on purpose, by file, as they are now.
# Each has its upgrade step in CHANGELOG.md.
v1alpha1-2/defaults.yaml:
  records.argv: false
