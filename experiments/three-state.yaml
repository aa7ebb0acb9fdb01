# yaml-language-server: $schema=../docs/experiment.schema.json
# The three-state example, solved exactly. Imitation fails as the contexts shift; RL with
# reweighted contexts does not. A few seconds.
name: three-state
env: {name: three-state}
methods:
  - ambiguity-set
  - {name: ambiguity-set, label: ambiguity-set-0.2, delta: 0.2}
  - {name: follow-the-leader, bonus_weight: 5}
  - {name: follow-the-leader, label: uncorrected, bonus_weight: 5, corrected: false}
sweep:
  env.beta: [0, 0.25, 0.5, 0.75, 1]
seeds: 1
