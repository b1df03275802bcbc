# RMLM with BERT-base as victim and defender, under its authors' attacks and then under one synonym. It has not been run.
# Reduced: the victims train for 2 epochs and each of RMLM's stages for 3, and 2,000 texts give the threshold.
datasets: [sst2]
victims: [{name: bert, epochs: 2, group_by_length: true}]
defenses:
  - none
  - name: rmlm
    mix: code
    synonyms: embedding
    stage1_rate: 0.25
    stage1_width: 32
    defender_rate: 5.0e-5
    defender_epochs: 3
    epochs: 3
    batch_size: 32
    group_by_length: true
    threshold_rows: 2000
attacks: ["pwws:compat=rmlm", "textfooler:compat=rmlm"]
samples: 200
similarity: false
also:
  - {threats: ["words:k=1"], attacks: [standard]}
  - {threats: ["words:k=1"], attacks: [standard], defenses: [online-at]}
