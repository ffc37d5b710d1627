# Every combination of the swept values.
{}
