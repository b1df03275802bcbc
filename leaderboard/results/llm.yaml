# A small language model, undefended. scripts/llm-wording.yaml chose its prompt, on validation sentences.
# Reduced: CA is on 500 test sentences.
datasets: [sst2]
victims:
  - name: llm
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    shots: 4
    chat: false
    instruction: ""
    template: "Review: {text}\nSentiment:"
defenses: [none]
threats: ["words:k=1"]
attacks: [standard]
samples: 100
clean_samples: 500
similarity: false
