# yaml-language-server: $schema=../docs/experiment.schema.json
# The ticket environment as the paper's authors released it, whose noise has the other sign.
env: {name: ticket, variant: released}
methods: [bc, bc-seq, auto, expert, oracle, zero]
sweep:
  env.k: [1, 5, 10, 20]
seeds: 5
