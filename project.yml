title: spacy-selective
description: >-
  Train a classifier, fit its confidence and measure risk against coverage. Point it at your own
  files with overrides: spacy project run all . --vars.train mine.csv --vars.test test.csv
  --vars.test_other test.csv

# Write paths with forward slashes, on Windows too: spaCy reads a backslash as an escape.
vars:
  train: assets/train.jsonl
  # A file of its own, or the training file, from which heldout_size rows are then split off.
  heldout: ${vars.train}
  # 0 takes a fifth, and at most 5,000.
  heldout_size: 0
  test: assets/test.jsonl
  # A test file from another domain. Without one, name the first again.
  test_other: assets/travel.jsonl
  base_model: sentence-transformers/all-MiniLM-L6-v2
  # The sentence encoder. auto takes one for the language, and none does without.
  sts_model: auto
  config: configs/default.cfg
  # Column names, where they are not found. split_by keeps related rows on one side of a split.
  text_a: ""
  text_b: ""
  label: ""
  split_by: ""
  # Such as "1=duplicate,0=not_duplicate".
  label_map: ""
  method: auto
  # Or "coverage 0.7", or "max-risk 0.05".
  operating_point: threshold 0.8
  output: output
  # The review workflow: new rows, and the file that the reviewers' tool exports.
  traffic: ${vars.test}
  tasks: tasks.csv
  reviewed: ${vars.output}/review/${vars.tasks}
  audit: 100
  uncertain: 50
  max_risk: 0.15
  # The paper's experiments. 0 rows means all.
  paper_data: downloads
  paper_config: configs/bert-base.cfg
  paper_seeds: 1
  paper_train_rows: 0
  paper_heldout_rows: 0
  paper_test_rows: 0
  paper_stress_rows: 0

workflows:
  all: [train, annotate, fit, evaluate, apply]
  entities: [entities-assemble, entities-calibrate, entities-evaluate, entities-apply]
  review: [review-tasks, monitor]
  reviewed: [monitor-reviewed, certify]
  paper-dd: [reproduce-dd]
  paper-nli: [reproduce-nli]

# On Windows, spaCy leaves these quotes in the arguments. Our commands take them off, and so does
# spacy_selective.cli.run_spacy, which is otherwise `python -m spacy`.
commands:
  - name: train
    help: Fine-tune the classifier, and record the held-out rows' dynamics.
    script:
      - >-
        python -m spacy_selective train "${vars.train}" --output "${vars.output}/model"
        --heldout "${vars.heldout}" --heldout-size ${vars.heldout_size}
        --base-model "${vars.base_model}" --config "${vars.config}" --split-by "${vars.split_by}"
        --text-a "${vars.text_a}" --text-b "${vars.text_b}" --label "${vars.label}"
        --label-map "${vars.label_map}"
    # spaCy fuses list items that are each a bare variable. A final slash keeps them apart.
    deps: ["${vars.train}/", "${vars.heldout}/", "${vars.config}"]
    outputs: ["${vars.output}/model"]

  - name: annotate
    help: Score the held-out rows, with their difficulty, annotation scores and features.
    script:
      - >-
        python -m spacy_selective annotate "${vars.output}/model" "${vars.output}/model/heldout.jsonl"
        --output "${vars.output}/annotations.jsonl" --sts-model "${vars.sts_model}"
    deps: ["${vars.output}/model"]
    outputs: ["${vars.output}/annotations.jsonl"]

  - name: fit
    help: Fit the calibrator, set the threshold, and save the finished pipeline.
    script:
      - >-
        python -m spacy_selective fit "${vars.output}/model" "${vars.output}/annotations.jsonl"
        --output "${vars.output}/pipeline" --method ${vars.method} --config "${vars.config}"
        --${vars.operating_point}
    deps: ["${vars.output}/model", "${vars.output}/annotations.jsonl", "${vars.config}"]
    outputs: ["${vars.output}/pipeline"]

  - name: evaluate
    help: Measure risk against coverage in and out of domain, and write the report.
    script:
      - >-
        python -m spacy_selective evaluate "${vars.output}/pipeline" "${vars.test}" "${vars.test_other}"
        --output "${vars.output}/report" --annotations "${vars.output}/annotations.jsonl"
        --text-a "${vars.text_a}" --text-b "${vars.text_b}" --label "${vars.label}"
        --label-map "${vars.label_map}"
    deps: ["${vars.output}/pipeline", "${vars.output}/annotations.jsonl", "${vars.test}/", "${vars.test_other}"]
    outputs: ["${vars.output}/report"]

  - name: apply
    help: Score the test file, and route the rows that abstain to a second file.
    script:
      - >-
        python -m spacy_selective apply "${vars.output}/pipeline" "${vars.test}"
        --output "${vars.output}/answered.jsonl" --abstained "${vars.output}/abstained.jsonl"
        --explain --text-a "${vars.text_a}" --text-b "${vars.text_b}"
    deps: ["${vars.output}/pipeline", "${vars.test}"]
    outputs: ["${vars.output}/answered.jsonl", "${vars.output}/abstained.jsonl"]

  - name: review-tasks
    help: Write an audit and the uncertain rows as tasks. The file's name picks the tool.
    script:
      - >-
        python -m spacy_selective review "${vars.output}/pipeline" "${vars.traffic}"
        --output "${vars.output}/review/${vars.tasks}" --audit ${vars.audit} --uncertain ${vars.uncertain}
        --text-a "${vars.text_a}" --text-b "${vars.text_b}"
    deps: ["${vars.output}/pipeline", "${vars.traffic}"]
    outputs: ["${vars.output}/review/${vars.tasks}"]

  - name: monitor
    help: Compare the traffic with the calibration. An alarm stops the workflow.
    script:
      - >-
        python -m spacy_selective monitor "${vars.output}/pipeline" "${vars.traffic}"
        --output "${vars.output}/monitor" --text-a "${vars.text_a}" --text-b "${vars.text_b}"
    deps: ["${vars.output}/pipeline", "${vars.traffic}"]
    no_skip: true

  - name: monitor-reviewed
    help: The same, with the error rate of the audit.
    script:
      - >-
        python -m spacy_selective monitor "${vars.output}/pipeline" "${vars.traffic}"
        --reviewed "${vars.reviewed}" --output "${vars.output}/monitor"
        --text-a "${vars.text_a}" --text-b "${vars.text_b}"
    deps: ["${vars.output}/pipeline", "${vars.traffic}/", "${vars.reviewed}"]
    no_skip: true

  - name: certify
    help: Certify a risk on the audit.
    script:
      - >-
        python -m spacy_selective threshold "${vars.output}/pipeline" "${vars.reviewed}"
        --max-risk ${vars.max_risk} --output "${vars.output}/certified"
    deps: ["${vars.output}/pipeline", "${vars.reviewed}"]
    outputs: ["${vars.output}/certified"]

  - name: convert
    help: Write the training and test files as .spacy, for spaCy's own commands.
    script:
      - >-
        python -m spacy_selective convert "${vars.train}" --output "${vars.output}/train.spacy"
        --text-a "${vars.text_a}" --text-b "${vars.text_b}" --label "${vars.label}"
        --label-map "${vars.label_map}"
      - >-
        python -m spacy_selective convert "${vars.test}" --output "${vars.output}/test.spacy"
        --text-a "${vars.text_a}" --text-b "${vars.text_b}" --label "${vars.label}"
        --label-map "${vars.label_map}"
    deps: ["${vars.train}/", "${vars.test}"]
    outputs: ["${vars.output}/train.spacy", "${vars.output}/test.spacy"]

  - name: package
    help: Build the finished pipeline into a wheel that loads as en_selective.
    script:
      - >-
        python -m spacy_selective.cli.run_spacy package "${vars.output}/pipeline" "${vars.output}"
        --name selective --version 1.0.0 --build wheel --force
    deps: ["${vars.output}/pipeline"]
    outputs: ["${vars.output}/en_selective-1.0.0/dist"]

  - name: entities-assemble
    help: Build a small pipeline of entity patterns.
    script:
      - >-
        python -m spacy_selective.cli.run_spacy assemble configs/entities.cfg
        "${vars.output}/entities/rules"
    deps: [configs/entities.cfg, assets/patterns.json]
    outputs: ["${vars.output}/entities/rules"]

  - name: entities-calibrate
    help: Give its entities a confidence.
    script:
      - >-
        python -m spacy_selective calibrate "${vars.output}/entities/rules" assets/entities_dev.jsonl
        --spans ents --output "${vars.output}/entities/pipeline"
    deps: ["${vars.output}/entities/rules", assets/entities_dev.jsonl]
    outputs: ["${vars.output}/entities/pipeline"]

  - name: entities-evaluate
    help: Measure risk, coverage and recall, by label and by annotator.
    script:
      - >-
        python -m spacy_selective evaluate "${vars.output}/entities/pipeline" assets/entities_test.jsonl
        --output "${vars.output}/entities/report"
    deps: ["${vars.output}/entities/pipeline", assets/entities_test.jsonl]
    outputs: ["${vars.output}/entities/report"]

  - name: entities-apply
    help: Write each test sentence with its spans and their confidence.
    script:
      - >-
        python -m spacy_selective apply "${vars.output}/entities/pipeline" assets/entities_test.jsonl
        --output "${vars.output}/entities/spans.jsonl"
    deps: ["${vars.output}/entities/pipeline", assets/entities_test.jsonl]
    outputs: ["${vars.output}/entities/spans.jsonl"]

  # These two always run: the command itself knows which of its stored steps still match the data.
  - name: reproduce-dd
    help: The paper's duplicate detection, from MRPC to QQP.
    script:
      - >-
        python -m spacy_selective paper dd --output "${vars.output}/paper-dd" --data "${vars.paper_data}"
        --config "${vars.paper_config}" --seeds ${vars.paper_seeds} --train-rows ${vars.paper_train_rows}
        --heldout-rows ${vars.paper_heldout_rows} --test-rows ${vars.paper_test_rows}
    deps: ["${vars.paper_config}"]
    outputs: ["${vars.output}/paper-dd/table.md", "${vars.output}/paper-dd/figure1.png"]
    no_skip: true

  - name: reproduce-nli
    help: The paper's inference task, from SNLI to MNLI and the Stress Test.
    script:
      - >-
        python -m spacy_selective paper nli --output "${vars.output}/paper-nli" --data "${vars.paper_data}"
        --config "${vars.paper_config}" --seeds ${vars.paper_seeds} --train-rows ${vars.paper_train_rows}
        --heldout-rows ${vars.paper_heldout_rows} --test-rows ${vars.paper_test_rows}
        --stress-rows ${vars.paper_stress_rows}
    deps: ["${vars.paper_config}"]
    outputs: ["${vars.output}/paper-nli/table.md", "${vars.output}/paper-nli/figure1.png"]
    no_skip: true
