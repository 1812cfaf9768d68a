allow: [partner/*, 123]
repositories:
  - match: my-org/monorepo
    budget: 500GiB
retention:
  - ref: refs/pull/*
    unused-for: 3d
  - prefix: ccache-
    match: my-org/*
    keep-newest: 2
