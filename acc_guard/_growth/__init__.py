"""What recorded activity earns: EXP, levels, quests, the profile and the team's rankings."""
