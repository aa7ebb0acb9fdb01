# yaml-language-server: $schema=../docs/experiment.schema.json
# Figure 4 of "On Covariate Shift of Latent Confounders in Imitation and Reinforcement Learning",
# at its size. A trial takes 41 CPUs, so this needs a cluster. On Assistive Gym, add:
#   --set env.backend=assistive-gym --set 'env.name=[feeding, drinking]'
env: {name: feeding}
demos: {episodes: 100}
methods:
  - &ppo {name: ppo, preset: paper, steps: 5_000_000, env_runners: 40}
  - {<<: *ppo, name: ppo-demos, bonus_weight: 0.3}
  - {<<: *ppo, name: ppo-cts, bonus_weight: 0.3}
  - bc
sweep:
  env.name: [feeding, drinking, bathing, dressing]
  env.beta: [0.3, 0.8]
seeds: 5
evaluation: {episodes: 100}
