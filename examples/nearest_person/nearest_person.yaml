_BASE_: demo.yaml
ASSIGNER:
  NAME: nearest_person
  nearest_person: {first_share: 0.3}
