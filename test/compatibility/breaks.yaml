# Entries of the frozen fixtures that a later release has changed on purpose, by file, as they are now.
# Each has its upgrade step in CHANGELOG.md.
