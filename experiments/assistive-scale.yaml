# yaml-language-server: $schema=../docs/experiment.schema.json
# What the settings that suit many env runners cost in learning. Add env_runners on a cluster.
env: {name: bathing, beta: 0.8}
demos: {episodes: 100}
methods:
  - &overlap {name: ppo-cts, label: overlap, steps: 300_000, overlap: true}
  - <<: *overlap
    label: large-batch
    batch_size: 19_200
    copies: 40
    epochs: 2
    minibatch_size: 800
    learning_rate: 6e-4
    value_learning_rate: 2e-3
    warm_up: 2
seeds: [701, 702, 703]
evaluation: {episodes: 50}
