# The standard board. It is the preset `standard` with more examples and a stack.
# Reduced: the victim and RMLM's defender are bert-tiny, and train for bert-tiny's few epochs.
datasets: [sst2]
victims: [bert-tiny]
defenses:
  [none, online-at, at, amda, ascc, hotflip, freelb, pgd, tavat, freelb++, infobert, flooding-x, soft-labels, ttso,
   unicode, spellcheck, scrnn, corrector-luong, corrector-bahdanau, roben, sem, fgws,
   "spellcheck@online-at:threat=words:k=2"]
threats: ["words:k=2", "typos:k=1"]
attacks: [standard]
samples: 1000
similarity: false
also:
  - {defenses: [safer, dne, ranmask, rmlm, rsmi, advfooler, maskpure, diffusedef], samples: 300}
