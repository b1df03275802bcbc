# The choice of the small language model's prompt, as docs/llms.md gives it.
# A matrix needs an attack, so it has the cheapest.
datasets: [sst2]
split: validation
victims:
  - {name: llm, model: HuggingFaceTB/SmolLM2-135M-Instruct, shots: 4, chat: [true, false]}
  - name: llm
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    shots: [0, 4]
    chat: false
    instruction: ""
    template: "Review: {text}\nSentiment:"
defenses: [none]
attacks: ["resubmit:tries=1"]
samples: 1
clean_samples: 100
similarity: false
