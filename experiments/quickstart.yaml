# yaml-language-server: $schema=../docs/experiment.schema.json
# Four ways to imitate a ticket-pricing expert whose log is confounded.
name: quickstart
env: {name: ticket}
demos: {episodes: 20}
methods: [bc, bc-seq, dml-il, auto, expert, zero]
sweep:
  env.k: [1, 10]
seeds: 2
