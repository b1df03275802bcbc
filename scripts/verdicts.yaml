# The randomised defenses by the fair verdict, as docs/results.md gives them.
datasets: [sst2]
victims: [bert-tiny]
defenses: [none, rmlm, ranmask]
attacks: [pwws]
samples: 300
similarity: false
also:
  - {threats: ["words:k=1"], attacks: ["standard:screen=off"]}
