# For `parry audit`: cpu.yaml's attacks on the two randomised methods, and on the best of those that only retrain.
datasets: [sst2]
victims: [bert-tiny]
defenses: [none, freelb++, ranmask, rmlm]
attacks: [pwws, textfooler, bert-attack, trigger-pwws, swap-1, swap-2, drop-1, drop-2, swap-drop-1, swap-drop-2,
  "swap-1:search=worst", transfer]
samples: 100
