# RMLM's s, k and τ, one at a time. They apply at inference, so all rows share rmlm's weights.
datasets: [sst2]
victims: [bert-tiny]
defenses:
  - none
  - rmlm
  - {name: rmlm, inference_rate: [0.05, 0.3]}
  - {name: rmlm, inference_width: [4, 64]}
  - {name: rmlm, threshold: [0.2, 0.6]}
attacks: [pwws]
samples: 100
