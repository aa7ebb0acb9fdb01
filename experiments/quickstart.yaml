# yaml-language-server: $schema=../docs/experiment.schema.json
# Four ways to imitate a ticket-pricing expert whose log is confounded. For more of the picture:
#   confoundry run quickstart --set 'env.k=[1, 5, 10, 20]' --set seeds=5
name: quickstart
env: {name: ticket}
demos: {episodes: 20}
methods: [auto, dml-il, bc-seq, bc, expert, zero] # The slowest first, so that no core waits.
sweep:
  env.k: [10]
seeds: 2
