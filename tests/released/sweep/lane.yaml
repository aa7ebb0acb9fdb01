name: lane
env: {name: lane, beta: 1}
demos: {episodes: 5}
methods:
  - {name: bc, width: 4, epochs: 2}
  - expert
  - name: ppo-cts
    steps: 4096
    batch_size: 128
    minibatch_size: 64
    hidden: [4]
    critic_hidden: [4]
    critic_steps: 4
    copies: 4
    compile: false
    checkpoint_seconds: 0
evaluation: {episodes: 5}
