# yaml-language-server: $schema=../docs/experiment.schema.json
# One task at the length and settings of "On Covariate Shift of Latent Confounders in Imitation and
# Reinforcement Learning", beside our defaults. An estimated CPU hour.
env: {name: bathing, beta: 0.8}
demos: {episodes: 100}
methods:
  - {name: ppo-cts, label: paper, preset: paper, steps: 5_000_000, bonus_weight: 0.3, env_runners: 0}
  - {name: ppo-cts, label: defaults, steps: 300_000}
  - expert
seeds: [701]
evaluation: {episodes: 50}
