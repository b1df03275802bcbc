# The papers' protocol on SST-2 with bert-tiny: their defenses under their attacks, with no bound on the attacker.
# Reduced: the victim and RMLM's defender are bert-tiny, and train for bert-tiny's few epochs. s and k are the paper's.
datasets: [sst2]
victims: [bert-tiny]
defenses:
  - none
  - corrector-luong
  - at
  - sem
  - amda
  - freelb++
  - flooding-x
  - ranmask
  - rmlm
  - rmlm-no-threshold
  - rmlm-no-detection
  - rmlm-joint-victim
  - rmlm-joint-victim-transform
  - rmlm-transform-only
  - rmlm-defender-only
  - rmlm-transform-defender
  - rmlm-no-finetune
  - rmlm-mlm-masking
attacks: [pwws, textfooler, bert-attack, trigger-pwws, swap-drop-2]
samples: 200
similarity: false
