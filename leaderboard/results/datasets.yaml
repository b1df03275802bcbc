# The standard board's leaders on inference, spam and topics.
# Reduced: CA is on at most 2,000 test texts. On AG's News the victims train on 10,000 rows, freelb++ takes 10 steps in
# place of 30, and the attacker has one synonym.
datasets: [snli]
victims: [bert-tiny]
defenses: [none, online-at, sem, roben, spellcheck, freelb++]
threats: ["words:k=2", "typos:k=1"]
attacks: [standard]
samples: 300
clean_samples: 2000
similarity: false
also:
  - datasets: [sms-spam]
    defenses: [none, online-at, sem, roben, spellcheck, freelb++, unicode]
    threats: ["lookalikes:classes=spam"]
    samples: 100
  - datasets: [agnews]
    victims: ["bert-tiny:train_rows=10000"]
    defenses: [none, online-at, sem, roben, spellcheck, "freelb++:steps=10"]
    threats: ["words:k=1", "typos:k=1"]
    samples: 100
