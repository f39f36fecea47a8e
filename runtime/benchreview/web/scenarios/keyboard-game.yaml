# A game played with the arrow keys, which may start by itself, by a button or by a key.
- name: Play without starting
  steps:
    - &steer
      first_of: [{keys: ArrowDown}, {keys: ArrowLeft}, {keys: s}]
      watch: 0.3
- name: Start and watch
  steps:
    - &start
      first_of:
        - click: [start, play, begin, new game, restart]
        - keys: Enter
        - keys: Space
        - keys: "1"
        - click: {selector: canvas}
        - keys: ArrowRight
      watch: 0.3
    - wait: 0.6
- name: Start and steer
  steps:
    - *start
    - *steer
    - first_of: [{keys: ArrowLeft}, {keys: ArrowUp}, {keys: a}]
      watch: 0.3
