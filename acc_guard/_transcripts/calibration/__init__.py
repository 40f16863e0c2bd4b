"""Learning the phrases by which one store's users correct an agent, from turns that a model or a person has judged."""
