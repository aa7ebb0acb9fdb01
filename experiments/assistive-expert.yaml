# yaml-language-server: $schema=../docs/experiment.schema.json
# Trains an expert on Assistive Gym's dense reward, for patients of both distributions.
# Record it with `demos: {policy: FOLDER}`. For another task or robot, set env.name or env.robot.
env:
  name: bathing
  backend: assistive-gym
  robot: jaco
  reward: dense
  shift: learner
  beta: 0.5
methods:
  - {name: ppo, preset: paper, steps: 5_000_000, env_runners: 40}
evaluation: {episodes: 100}
