# The effect of each way in which OpenAttack differs from the defaults: parry run scripts/compat.yaml
datasets: [sst2]
victims: [bert-tiny]
defenses: [none]
attacks:
  - {name: pwws, compat: [null, text, fragments, openattack]}
  - {name: textfooler, compat: [null, text, fragments, threshold, window, openattack]}
  - {name: bert-attack, compat: [null, text, leak, last-word, softmax, openattack]}
samples: 200
