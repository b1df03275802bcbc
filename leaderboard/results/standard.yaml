# The standard board: the preset `standard`, without the randomised defenses under typos.
# Reduced: the victim and RMLM's defender are bert-tiny, and train for bert-tiny's few epochs.
datasets: [sst2]
victims: [bert-tiny]
defenses:
  [none, online-at, at, amda, ascc, hotflip, freelb, pgd, tavat, freelb++, infobert, flooding-x, soft-labels, ttso,
   unicode, spellcheck, scrnn, corrector-luong, corrector-bahdanau, roben, sem, fgws]
threats: ["words:k=2", "typos:k=1"]
attacks: [standard]
samples: 300
similarity: false
also:
  - {defenses: [safer, dne, ranmask, maskpure, rmlm, rsmi, diffusedef, advfooler], threats: ["words:k=2"]}
